"""What Kubernetes' own names and shapes mean: selectors, tolerations, quantities, manifests.

Nothing here knows about rules or talks to a cluster.
"""

from typing import Any

# A piece of a Kubernetes object as it came off the wire. Plain dicts keep unknown fields.
Json = dict[str, Any]
