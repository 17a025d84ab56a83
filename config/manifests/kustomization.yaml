# Generated from config/chart by `make manifests`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - controller.yaml
  - priority.yaml
  - scheduler.yaml
  - webhook.yaml
