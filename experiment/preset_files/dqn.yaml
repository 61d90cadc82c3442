# Each preset lists what differs from its `base`. `games` holds the exceptions that a paper makes.

default:
  about: The highest score soonest, with one setting for all games
  settings:
    seed: 0
    deterministic: false
    checkpoint_seconds: 60
    hung_seconds: 60
    limits: {steps: 2_000_000}
    environment: {frame_skip: 4, sticky: 0, noop_max: 30, max_frames: 108_000, screen: max}
    network:
      own: null
      vector_size: null
      pool: 2
      input: motion
      convs:
        - {channels: 16, kernel: 4, stride: 2}
        - {channels: 32, kernel: 4, stride: 2}
      dense: 256
      layer_norm: true
      dueling: true
    actors: {count: auto, emulators: 16, chunk_steps: 16}
    exploration: {schedule: linear, epsilon: 0.01, decay_steps: 15_000}
    replay:
      shards: auto
      redis_urls: null
      capacity: 500_000
      warmup: 2_000
      samples_per_insert: 8
      n_step: 5
      discount: 0.99
      clip_rewards: true
      life_loss_ends_return: true
      priority_exponent: 0.9
      importance_exponent: 0
    learner:
      device: auto
      precision: auto
      threads: auto
      batch_size: 64
      loss: squared
      double: false
      target_period_updates: 4
      target_rate: 0.04
      policy: target
      optimizer: adam
      learning_rate: 4e-4
      square_decay: 0.999
      optimizer_epsilon: 1e-5
      max_gradient_norm: null
    validation: {games: 10, period_steps: 250_000, epsilon: 0.01}

nips2013:
  about: Mnih et al. 2013, Playing Atari with Deep Reinforcement Learning
  base: default
  games:
    space_invaders: {environment: {frame_skip: 3}}  # at 4 the lasers blink out of sight
  settings:
    limits: {steps: 10_000_000}
    environment: {screen: crop}
    network:
      pool: 1
      input: scaled
      convs:
        - {channels: 16, kernel: 8, stride: 4}
        - {channels: 32, kernel: 4, stride: 2}
      dense: 256
      layer_norm: false
      dueling: false
    exploration: {schedule: linear, epsilon: 0.1, decay_steps: 1_000_000}
    replay:
      capacity: 1_000_000
      warmup: 100
      samples_per_insert: 32
      n_step: 1
      discount: 0.95
      life_loss_ends_return: false
      priority_exponent: 0
      importance_exponent: 0
    learner:
      batch_size: 32
      loss: squared
      double: false
      target_period_updates: 0
      target_rate: 1
      policy: online
      optimizer: rmsprop
      learning_rate: 2e-4
      square_decay: 0.99
      optimizer_epsilon: 1e-6
    validation: {period_steps: 50_000, epsilon: 0.05}

nature2015:
  about: Mnih et al. 2015, Human-level control through deep reinforcement learning
  base: nips2013
  settings:
    limits: {steps: 50_000_000}
    environment: {screen: max}
    network:
      convs:
        - {channels: 32, kernel: 8, stride: 4}
        - {channels: 64, kernel: 4, stride: 2}
        - {channels: 64, kernel: 3, stride: 1}
      dense: 512
    replay: {warmup: 50_000, samples_per_insert: 8, discount: 0.99, life_loss_ends_return: true}
    learner:
      loss: huber
      target_period_updates: 2_500  # 10,000 steps
      optimizer: centred_rmsprop
      learning_rate: 2.5e-4
      square_decay: 0.95
      optimizer_epsilon: 9.765625e-6  # 0.01 / 32^2, because the loss is a mean where the paper's is a sum
    validation: {period_steps: 250_000}

apex:
  about: Horgan et al. 2018, Distributed Prioritized Experience Replay; for a GPU and many cores
  base: nature2015
  settings:
    limits: {steps: 250_000_000}
    network: {dueling: true}
    actors: {emulators: 128, chunk_steps: 64}
    exploration: {schedule: ladder, epsilon: 0.4}
    replay: {capacity: 2_000_000, samples_per_insert: 0.75, n_step: 3, priority_exponent: 0.6, importance_exponent: 0.4}
    learner:
      batch_size: 512
      loss: squared
      double: true
      learning_rate: 6.25e-5
      optimizer_epsilon: 1.5e-7
      max_gradient_norm: 40
    validation: {period_steps: 1_000_000, epsilon: 0.01}
