# A Ray cluster on AWS: a head with the learner's GPU, and spot workers that come and go with the work.
# Choose the two images, then run `ray up cluster-aws.yaml` in this folder. See docs/clusters.md.
cluster_name: reverie
provider: {type: aws, region: us-west-2, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
auth_mode: token
max_workers: 4
idle_timeout_minutes: 5

head_node_type: learner
available_node_types:
  learner:
    resources: {}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: YOUR_UBUNTU_26_04_IMAGE_WITH_NVIDIA_DRIVERS
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  spot:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: YOUR_UBUNTU_26_04_IMAGE
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 50}}]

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
  - sudo apt-get update -qq && sudo apt-get install -y -qq -o DPkg::Lock::Timeout=600 python3-venv python3-dev swig g++
  - sh ~/.reverie/src/cluster/deploy/host.sh install boto3
head_setup_commands:
  - sudo apt-get install -y -qq -o DPkg::Lock::Timeout=600 redis-server
head_start_ray_commands:
  - ulimit -n 65536; sh ~/.reverie/src/cluster/deploy/host.sh head
worker_start_ray_commands:
  - ulimit -n 65536; sh ~/.reverie/src/cluster/deploy/host.sh worker
