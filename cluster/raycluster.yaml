# A standing cluster for `lengthwise submit`. The Secret "my-credentials" holds the storage credentials.
# KubeRay puts the cluster's token in a Secret of the cluster's name, but only if there is none of that name yet.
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
