# Each preset lists what differs from its `base`.

default:
  about: V, M and a linear controller, sized for the best score soonest
  settings:
    seed: 0
    deterministic: false
    checkpoint_seconds: 60
    hung_seconds: 60
    limits: {generations: 300}
    rounds: 2
    spaces: null
    start: {run: null, reuse: memory}
    environment: {action_repeat: 3, max_steps: 1000, domain_randomize: false}
    picture: {gauges: true, side: 48}
    collect: {rollouts: 256, shard_rollouts: 16, noise: 0.3, stall_steps: 50, share: 0.05}
    vision:
      latents: 24
      channels: [16, 32, 48]
      decoder_channels: [64, 256]
      decoder_kernels: [1, 48]
      centred: true
      gauge_weight: 8
      kl_floor: 56
      batch_size: 64
      learning_rate: 1.5e-3
      updates: 5_000
      rounds: null
      share: 0.12
    memory:
      units: 64
      mixtures: 3
      joint: false
      head_units: 0
      residual: true
      world: false
      sequence_steps: 48
      batch_size: 16
      learning_rate: 3e-3
      updates: 3_000
      share: 0.04
    controller: {memory: true, sample_z: false, hidden: 0, components: 32}
    evolution:
      fitness: real
      workers: auto
      population: 32
      sigma: 0.06
      step: score
      least_tracks: 1
      most_tracks: 2
      heats: true
      stall_steps: 50
      averaging: 200
      early_generations: 55
      share: 0.12
    dream: {temperature: 1, decisions: 128, rollouts: 16, end_penalty: 1_000, enough: null, generations: 100, curiosity: 0}
    learner: {device: auto, threads: auto, anneal: true}
    validation: {games: 128, period_generations: 100}

paper:
  about: Ha and Schmidhuber 2018, World Models; it took them weeks on 64 cores
  base: default
  settings:
    limits: {generations: 1_800}
    rounds: 1
    environment: {action_repeat: 1}
    picture: {gauges: false, side: 64}
    collect: {rollouts: 10_000, shard_rollouts: 8, noise: 0, stall_steps: null, share: 0.1}
    vision:
      latents: 32
      channels: [32, 64, 128, 256]
      decoder_channels: [1024, 128, 64, 32]
      decoder_kernels: [5, 5, 6, 6]
      centred: false
      gauge_weight: 1
      kl_floor: 16
      batch_size: 100
      learning_rate: 1e-4
      updates: 100_000  # one pass over the pictures
      share: 0.25
    memory:
      units: 256
      mixtures: 5
      residual: false
      sequence_steps: 1_000
      batch_size: 100
      learning_rate: 1e-3
      updates: 2_000  # 20 passes over the rollouts
      share: 0.1
    controller: {sample_z: true, components: null}
    evolution: {population: 64, sigma: 0.1, step: rank, least_tracks: 16, most_tracks: 16, heats: false, stall_steps: null, averaging: 1}
    learner: {anneal: false}
    validation: {games: 1_024, period_generations: 25}

v-only:
  about: The paper's ablation without M, at the default sizes
  base: default
  settings:
    controller: {memory: false}

v-hidden:
  about: The paper's ablation without M but with a hidden layer in C, at the default sizes
  base: v-only
  settings:
    controller: {hidden: 40}

iterative:
  about: Collect with C, train V and M, evolve C in the dream alone, and repeat
  base: default
  settings:
    limits: {generations: null}
    rounds: 10
    collect: {rollouts: 64, shard_rollouts: 8, share: 0.1}
    vision: {updates: 2_500, rounds: 4, share: 0.2}
    memory: {units: 128, mixtures: 6, joint: true, head_units: 256, world: true, updates: 3_500, share: 0.3}
    evolution: {fitness: dream, most_tracks: 1, share: 0.25}
    dream: {temperature: 1.5, rollouts: 32, enough: 1_000, curiosity: 10}
    validation: {games: 24, period_generations: null}

dream:
  about: Collect once with random controllers, train V and M, and evolve C in the dream alone
  base: iterative
  settings:
    rounds: 1
    collect: {rollouts: 1_600, shard_rollouts: 16}
    vision: {updates: 8_000}
    memory: {updates: 15_000}
    dream: {generations: 600, end_penalty: 300, enough: null, curiosity: 0}
    validation: {games: 60, period_generations: 100}
