"""`guardcal.client` where the service is not installed.

Python prefers the service's `client/` package to this module. So the two distributions share no
code file, and either can be installed or removed beside the other.
"""

from guardcal._client_alone import *  # noqa: F403
from guardcal._client_alone import __all__ as __all__
