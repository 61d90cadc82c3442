# A Ray cluster on your own machines. Put their addresses and your login here, then run `ray up cluster.yaml`
# in this folder. See docs/clusters.md.
cluster_name: reverie
provider:
  type: local
  head_ip: YOUR_HEAD_IP
  worker_ips: [YOUR_FIRST_WORKER_IP, YOUR_SECOND_WORKER_IP]
auth:
  ssh_user: YOUR_USER
auth_mode: token

# Listed one by one, because Ray would read all of .venv/ and runs/ if it were given the whole folder.
file_mounts:
  ~/.reverie/src/actors: ./actors
  ~/.reverie/src/cluster: ./cluster
  ~/.reverie/src/environments: ./environments
  ~/.reverie/src/evolution: ./evolution
  ~/.reverie/src/experiment: ./experiment
  ~/.reverie/src/learner: ./learner
  ~/.reverie/src/models: ./models
  ~/.reverie/src/replay_server: ./replay_server
  ~/.reverie/src/reporting: ./reporting
  ~/.reverie/src/reverie: ./reverie
  ~/.reverie/src/constraints.txt: ./constraints.txt
  ~/.reverie/src/LICENSE: ./LICENSE
  ~/.reverie/src/pyproject.toml: ./pyproject.toml
  ~/.reverie/src/README.md: ./README.md
rsync_exclude: [__pycache__]
setup_commands:
  - sh ~/.reverie/src/cluster/deploy/host.sh install
head_start_ray_commands:
  # The second autoscaler never starts the workers of a list of machines.
  - RAY_enable_autoscaler_v2=0 sh ~/.reverie/src/cluster/deploy/host.sh head
worker_start_ray_commands:
  - sh ~/.reverie/src/cluster/deploy/host.sh worker
