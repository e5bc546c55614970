# lengthwise serve --config serve/gpu.yaml --address auto
# The three models share one GPU, and each grows by itself. Set LENGTHWISE_API_KEY first.
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: lengthwise
    route_prefix: /
    import_path: lengthwise.serve:build
    args:
      classifier: s3://my-bucket/amazon/classifier
      generator: s3://my-bucket/amazon/generator
      half: true
    deployments:
      - name: shorten
        ray_actor_options:
          num_cpus: 1
          num_gpus: 0.25
          # Under Ray's own `serve deploy`, these options replace the deployment's, its environment too.
          runtime_env: &one-loop
            env_vars:
              RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD: "0"
              RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP: "0"
              RAY_SERVE_FREEZE_GC_ON_STARTUP: "1"
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 16}
        max_ongoing_requests: 128
        user_config: {max_batch_size: 64, batch_wait_timeout_s: 0.002}
      - name: classify
        ray_actor_options: {num_cpus: 1, num_gpus: 0.25, runtime_env: *one-loop}
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 16}
        max_ongoing_requests: 128
        user_config: {max_batch_size: 64, batch_wait_timeout_s: 0.002}
      - name: generate
        ray_actor_options: {num_cpus: 1, num_gpus: 0.5, runtime_env: *one-loop}
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 16}
        user_config: {max_batch_size: 32, batch_wait_timeout_s: 0.02}
