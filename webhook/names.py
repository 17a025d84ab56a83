"""The names that operators see in their clusters. Changing one breaks what they have stored."""

NAME = "jobpack"  # The namespace by default, the Service, and both webhook configurations.
COMPANION = "jobpack-scheduler"

ENABLED_LABEL = "jobpack.io/enabled"
SKIP_LABEL = "jobpack.io/skip"
RULES_ANNOTATION = "jobpack.io/rules"
HASH_ANNOTATION = "jobpack.io/placement-hash"

RULES_CONFIG_MAP = "jobpack-rules"
RULES_KEY = "rules.yaml"
CA_SECRET = "jobpack-ca"
