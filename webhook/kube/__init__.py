"""What Kubernetes' own names and shapes mean: objects, selectors, tolerations and quantities.

Nothing here knows about rules or talks to a cluster.
"""

from typing import Any

# JSON of no fixed shape. Kubernetes' own objects have their types in `objects`.
Json = dict[str, Any]
