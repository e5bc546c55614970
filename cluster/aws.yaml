# ray up cluster/aws.yaml, and then `ray dashboard cluster/aws.yaml` for a tunnel to port 8265.
# Make the token first, with `ray get-auth-token --generate`.
# my-ami is an Ubuntu with Docker and a current NVIDIA driver, such as the Deep Learning Base GPU AMI.
# Ray's default image dates from CUDA 11.2.
cluster_name: lengthwise
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  head_image: my-registry/lengthwise:cpu
  worker_image: my-registry/lengthwise:cuda
  container_name: lengthwise
  pull_before_run: true

available_node_types:
  head:
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: my-ami
      # The head launches the workers: besides the bucket, it needs EC2, and iam:PassRole for their role.
      IamInstanceProfile: {Name: my-ray-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
    resources: {}
  gpu:
    min_workers: 1
    max_workers: 8
    node_config:
      InstanceType: g5.4xlarge
      ImageId: my-ami
      IamInstanceProfile: {Name: my-bucket-access}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
    resources: {}
head_node_type: head

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

head_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
