# The 3.6M Amazon reviews on a cluster that lasts for this job. A retry needs the finished steps taken out.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: lengthwise-amazon
spec:
  entrypoint: >-
    sh -c 'lengthwise shorten s3://my-bucket/amazon/train -o s3://my-bucket/amazon/short --text-column title,content --keep 0.3 --half --workers 8
    && lengthwise audit s3://my-bucket/amazon/short --text-column short_text --model FacebookAI/roberta-base --report s3://my-bucket/amazon/audit.html
    && lengthwise rebalance s3://my-bucket/amazon/short -o s3://my-bucket/amazon/augmented --text-column short_text --method mlm --half --workers 8
    && lengthwise train s3://my-bucket/amazon/augmented -o s3://my-bucket/amazon/classifier --text-column short_text --preset amazon --batch-size 256 --workers 8'
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
