# Chart values to go with cert-manager.yaml.
tls:
  secretName: jobpack-tls
  certManagerCertificate: jobpack
