{{- $name := include "holdfast.name" . -}}
{{- $certificates := .Values.certificates -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "holdfast.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* On the host's network, an extra pod may find no node with its ports free. */}}
    rollingUpdate:
      maxSurge: {{ .Values.hostNetwork | ternary 0 1 }}
      maxUnavailable: {{ .Values.hostNetwork | ternary 1 0 }}
  selector:
    matchLabels:
      {{- include "holdfast.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "holdfast.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (toJson .Values.config | sha256sum) }}
        {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClass.name | default $name }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds .Values.webhook.timeoutSeconds 10 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "holdfast.pod" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "holdfast.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - {{ include "holdfast.container" . | indent 10 | trim }}
          args:
            - serve
            - --listen=[::]:{{ .Values.webhook.port }}
            - --admin-listen=[::]:{{ .Values.admin.port }}
            - --config=/etc/holdfast/config/config.yaml
            - --exclude-namespaces={{ include "holdfast.excluded" . }}
            {{- if .Values.backstop.enabled }}
            - --backstop
            {{- end }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            - --webhook-name={{ $name }}
            {{- if eq $certificates.mode "self-managed" }}
            - --ca-secret={{ $name }}-ca
            - --ca-lifetime={{ $certificates.caLifetime }}
            {{- else }}
            - --tls-cert=/etc/holdfast/tls/tls.crt
            - --tls-key=/etc/holdfast/tls/tls.key
            {{- end }}
            {{- if $certificates.clientCA }}
            - --client-ca=/etc/holdfast/config/client-ca.crt
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
            - {name: admin, containerPort: {{ .Values.admin.port }}, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/holdfast/config, readOnly: true}
            {{- if ne $certificates.mode "self-managed" }}
            - {name: tls, mountPath: /etc/holdfast/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if eq $certificates.mode "cert-manager" }}
        - name: tls
          secret:
            secretName: {{ $name }}-tls
        {{- else if eq $certificates.mode "existing" }}
        - name: tls
          secret:
            secretName: {{ required "certificates.secretName is needed with certificates.mode=existing" $certificates.secretName }}
        {{- end }}
