{{- define "sample.secret" }}
{{- $live := lookup "v1" "Secret" .Release.Namespace "${SHORT}-login" }}
password: {{ .Values.password | b64enc }}
key: {{ if $live }}{{ $live.data.key }}{{ else }}{{ randAlphaNum 24 | b64enc }}{{ end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: ${SHORT}-login
data:
  {{- include "sample.secret" . | indent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${SHORT}-settings
data:
  greeting: {{ .Values.greeting | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Version | quote }}
  gadgets: {{ .Capabilities.APIVersions.Has "gadgets.${SHORT}.example.com/v1/Gadget" | quote }}
  ownPools: {{ .Capabilities.APIVersions.Has "${SHORT}.example.com/v1" | quote }}
  {{- if .Values.template }}
  extra: {{ tpl .Values.template . | quote }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${SHORT}-hooked
  annotations:
    helm.sh/hook: pre-install
data:
  kept: "yes"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ${SHORT}-cleanup
  annotations:
    helm.sh/hook: pre-delete
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: cleanup, image: "${IMAGE}", command: ["true"]}
---
apiVersion: v1
kind: Pod
metadata:
  name: ${SHORT}-test-{{ randAlpha 5 | lower }}
  annotations:
    helm.sh/hook: test
spec:
  containers:
    - {name: test, image: "${IMAGE}", command: ["true"]}
