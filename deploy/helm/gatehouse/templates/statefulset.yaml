{{- include "gatehouse.checkConfig" . }}
{{- $config := fromYaml .Values.config }}
{{- $secret := required "Set existingSecret to the name of a Secret that holds GATEHOUSE_SECRET" .Values.existingSecret }}
{{- $repository := required "Set image.repository to where you pushed the image" .Values.image.repository }}
{{- $delay := include "gatehouse.seconds" (dig "limits" "shutdownDelay" "0s" $config) }}
{{- $timeout := include "gatehouse.seconds" (dig "limits" "shutdownTimeout" "25s" $config) -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "gatehouse.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "gatehouse.name" . }}-ops
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "gatehouse.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gatehouse.selector" . | nindent 8 }}
      annotations:
        checksum/start-settings: {{ include "gatehouse.startChecksum" $config | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The last ten seconds are for flushing the audit trail and the traces.
      terminationGracePeriodSeconds: {{ add $delay $timeout 10 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gatehouse.selector" . | nindent 14 }}
      containers:
        - name: gatehouse
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env: {{ toJson .Values.env }}
          envFrom:
            - secretRef: { name: {{ quote $secret }} }
          ports:
            - { name: public, containerPort: {{ dig "listen" "port" 8080 $config }} }
            - { name: ops, containerPort: {{ dig "ops" "port" 9464 $config }} }
          startupProbe:
            httpGet: { path: /healthz, port: ops }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: ops }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: ops }
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # Whole folders: the kubelet never updates a subPath mount, so a change would not be reloaded.
            - { name: config, mountPath: /etc/gatehouse, readOnly: true }
            - { name: secrets, mountPath: /etc/gatehouse-secrets, readOnly: true }
            - { name: data, mountPath: /var/lib/gatehouse }
            {{- if .Values.persistence.homesSize }}
            - { name: homes, mountPath: /var/lib/gatehouse-homes }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "gatehouse.name" . | quote }} }
        - name: secrets
          secret: { secretName: {{ quote $secret }}, defaultMode: 0440 }
  volumeClaimTemplates:
    {{- range $name, $size := dict "data" .Values.persistence.size "homes" .Values.persistence.homesSize }}
    {{- if $size }}
    - metadata: { name: {{ $name }} }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $size }} }
    {{- end }}
    {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "gatehouse.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gatehouse.selector" . | nindent 6 }}
{{- end }}
