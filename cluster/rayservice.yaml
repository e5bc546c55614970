# The server of serve/gpu.yaml. The Secret "my-credentials" must hold LENGTHWISE_API_KEY too.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: lengthwise
spec:
  serveConfigV2: |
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
  rayClusterConfig:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2  # it tells jobs how many GPUs the cluster can have
      idleTimeoutSeconds: 300
    authOptions:
      mode: token  # needs KubeRay 1.5.1 or later
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-head
              image: my-registry/lengthwise:cpu
              envFrom:
                - secretRef: {name: my-credentials}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1  # with 0, a job waits for its first GPU node
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: my-registry/lengthwise:cuda
                envFrom:
                  - secretRef: {name: my-credentials}
                resources:
                  requests: {cpu: "14", memory: 56Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "14", memory: 56Gi, nvidia.com/gpu: "1"}
