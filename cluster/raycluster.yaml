# A standing cluster for `lengthwise submit`. The Secret "lengthwise" holds the storage credentials.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lengthwise
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2  # it tells jobs how many GPUs the cluster can have
    idleTimeoutSeconds: 300
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: my-registry/lengthwise:cpu
            envFrom:
              - secretRef: {name: lengthwise}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 1
      minReplicas: 1  # with a GPU present, jobs use GPUs unasked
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
                - secretRef: {name: lengthwise}
              resources:
                requests: {cpu: "14", memory: 56Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "14", memory: 56Gi, nvidia.com/gpu: "1"}
