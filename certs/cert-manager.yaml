# A long-lived CA, and a serving certificate from it. Renewing the leaf then changes no caBundle,
# so there is no moment at which the API server distrusts a replica.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: jobpack-self-signed, namespace: jobpack}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: jobpack-root, namespace: jobpack}
spec:
  isCA: true
  commonName: jobpack root
  duration: 87600h
  secretName: jobpack-root
  issuerRef: {name: jobpack-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: jobpack-root, namespace: jobpack}
spec:
  ca: {secretName: jobpack-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: jobpack, namespace: jobpack}
spec:
  dnsNames: [jobpack.jobpack.svc, jobpack-controller.jobpack.svc]
  secretName: jobpack-tls
  issuerRef: {name: jobpack-root}
