# Three brokers on an ensemble of three Apache ZooKeepers, for Kubernetes 1.28 or later.
# docs/containers.md says what to do before applying it. Clients use zurau:9092.
apiVersion: v1
kind: Service
metadata: {name: zurau}
spec:
  clusterIP: None
  # A broker must be reached by its name before it can get in sync.
  publishNotReadyAddresses: true
  selector: {app: zurau}
  ports:
    - {name: kafka, port: 9092}
    - {name: http, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: zurau}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: zurau}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zurau}
spec:
  serviceName: zurau
  replicas: 3
  # After an outage a broker may get in sync only once the others are up.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 10
  selector: {matchLabels: {app: zurau}}
  template:
    metadata:
      labels: {app: zurau}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      terminationGracePeriodSeconds: 120
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: zurau}}
      containers:
        - name: broker
          image: zurau:0.2.0
          args: [broker]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: ZURAU_BROKER_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: ZURAU_ADVERTISED_LISTENERS, value: "PLAINTEXT://$(POD).zurau.$(NAMESPACE).svc:9092"}
            - {name: ZURAU_ZOOKEEPER_CONNECT, value: "zookeeper-0.zookeeper:2181,zookeeper-1.zookeeper:2181,zookeeper-2.zookeeper:2181"}
            - {name: ZURAU_LOG_DIRS, value: /data/broker}
            - {name: ZURAU_DEFAULT_REPLICATION_FACTOR, value: "3"}
            - {name: ZURAU_HTTP_USERNAME, value: ops}
            - {name: ZURAU_HTTP_PASSWORD_FILE, value: /secrets/http-password}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: http, containerPort: 8080}
          # It answers while logs are recovered and ZooKeeper is awaited.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # A rolling update and the disruption budget wait for this, and so for the ISR.
          readinessProbe:
            httpGet: {path: "/readyz?insync", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: zurau}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: zookeeper}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: zookeeper}
  ports:
    - {name: client, port: 2181}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: zookeeper}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: zookeeper}}
---
# Whoever reaches ZooKeeper can delete every topic.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: zookeeper}
spec:
  podSelector: {matchLabels: {app: zookeeper}}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [zurau, zookeeper]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zookeeper}
spec:
  serviceName: zookeeper
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector: {matchLabels: {app: zookeeper}}
  template:
    metadata:
      labels: {app: zookeeper}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: zookeeper}}
      containers:
        - name: zookeeper
          image: zookeeper:3.8.4
          command:
            - bash
            - -ec
            - |
              echo "$ORDINAL" >/data/myid
              cat >/data/zoo.cfg <<END
              dataDir=/data
              clientPort=2181
              tickTime=2000
              initLimit=10
              syncLimit=5
              autopurge.purgeInterval=1
              admin.enableServer=false
              quorumListenOnAllIPs=true
              server.0=zookeeper-0.zookeeper:2888:3888
              server.1=zookeeper-1.zookeeper:2888:3888
              server.2=zookeeper-2.zookeeper:2888:3888
              END
              exec zkServer.sh start-foreground /data/zoo.cfg
          env:
            - name: ORDINAL
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
          # Only a member of a quorum tells its mode.
          readinessProbe:
            exec:
              command: [bash, -c, "exec 3<>/dev/tcp/127.0.0.1/2181 && echo srvr >&3 && grep -q Mode: <&3"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 1536Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
