"""What a child process needs in order to reach the network as we do."""

import os

_NETWORK_VARIABLES = {
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "ssl_cert_file", "ssl_cert_dir", "requests_ca_bundle", "curl_ca_bundle", "git_ssl_cainfo", "git_ssl_capath",
}  # fmt: skip


def network_environment() -> dict[str, str]:
    """The variables that a child needs in order to get through this machine's proxy."""
    return {name: value for name, value in os.environ.items() if name.lower() in _NETWORK_VARIABLES}
