# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
# The learner goes to the node that has a GPU. This needs NVIDIA's container toolkit.
services:
  train:
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
