"""The only file that reaches into Ray."""

from dsrlm.utils.errors import UserError


def disable_metadata_query() -> None:
    """Keeps Ray's API server from starting. It asks cloud metadata addresses where it runs, whatever the settings."""
    try:
        from ray._private.node import Node

        if "start_api_server" not in Node.start_head_processes.__code__.co_names:
            raise AttributeError("start_api_server is no longer called")
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"this version of Ray cannot be kept from querying cloud metadata addresses ({error}). "
            "Install a version that dsrlm allows, or start Ray yourself and give --address."
        ) from None
    Node.start_api_server = lambda node, **options: None
