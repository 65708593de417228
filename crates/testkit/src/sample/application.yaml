apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ${NAME}
spec:
  selector:
    matchLabels:
      app: ${NAME}
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
  template:
    metadata:
      labels:
        app: ${NAME}
        uses: ${CLASS}
    spec:
      containers:
        - name: writer
          image: ${IMAGE}
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              while true; do
                if ! error=$( { date >/data/heartbeat && sync /data/heartbeat; } 2>&1); then
                  echo "I/O error: $error" | tee /dev/termination-log
                fi
                sleep 1
              done
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: ${CLASS}
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Mi
