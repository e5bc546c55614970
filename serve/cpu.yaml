# lengthwise serve --config serve/cpu.yaml [--classifier MODEL] [--generator MODEL]
# It starts on two cores, and grows on a cluster that has more.
http_options:
  host: 127.0.0.1
  port: 8000

applications:
  - name: lengthwise
    route_prefix: /
    import_path: lengthwise.serve:build
    args:
      model: google-bert/bert-base-uncased
      # classifier: /models/classifier
      # generator: /models/generator
      # shortener: /models/classifier
    # Ray's own `serve deploy` refuses an entry here whose model is not in args.
    deployments:
      - name: shorten
        ray_actor_options:
          num_cpus: 0.5
          # Under Ray's own `serve deploy`, these options replace the deployment's, its environment too.
          runtime_env:
            env_vars:
              RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD: "0"
              RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP: "0"
              RAY_SERVE_FREEZE_GC_ON_STARTUP: "1"
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 8}
        user_config: {max_batch_size: 4}
