# memrecorderd on every node of a Kubernetes cluster. Build the Containerfile, and set `image`.
# Such a pod can read the memory of every process on its node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: memrecorderd
data:
  memrecorderd.conf: |
    [daemon]
    listen = 0.0.0.0:9747
    state_dir = /var/lib/memrecorder
    containers = yes
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: memrecorderd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: memrecorderd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memrecorderd}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: memrecorderd
          image: memrecorder
          ports: [{name: metrics, containerPort: 9747}]
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 30
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
            # The default profile lets a process read only those of the same profile.
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: config, mountPath: /etc/memrecorder, readOnly: true}
            - {name: state, mountPath: /var/lib/memrecorder}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            # Only the names of the links in it are read.
            - {name: names, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - {name: config, configMap: {name: memrecorderd}}
        - {name: state, hostPath: {path: /var/lib/memrecorder, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: names, hostPath: {path: /var/log/containers, type: Directory}}
