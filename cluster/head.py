"""The process that holds embedded Ray. It writes Ray's address to a pipe, and ends Ray when its standard input closes.

Ray's processes inherit their environment from this one, so the user's own process need not change its own.
"""

import os
import site
import sys
import tempfile
from pathlib import Path

OBJECT_STORE_BYTES = 2**30  # weights, samples and checkpoints pass through; the replay is not kept there


def _confine_ray(private_home: Path) -> None:
    """Keeps Ray on loopback, and from asking cloud metadata addresses where it is."""
    # Ray reads these as it is imported.
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"
    )
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    # What Ray's processes need from the real HOME. The token stays where Ray's own commands look for it.
    ensure_token_if_auth_enabled(create_token_if_missing=True)
    os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray" / "auth_token"))
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ["PYTHONUSERBASE"] = site.getuserbase()
    # Ray asks those addresses, even with usage statistics off, unless HOME holds this file.
    (private_home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ["HOME"] = str(private_home)


def main(cores: int, reply_descriptor: int) -> None:
    os.set_inheritable(reply_descriptor, False)
    with tempfile.TemporaryDirectory(prefix="reverie-") as private_home:
        _confine_ray(Path(private_home))
        import ray

        try:
            ray.init(
                address="local",
                num_cpus=cores,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=True,
                log_to_driver=False,
            )
            with os.fdopen(reply_descriptor, "w") as reply:
                reply.write(ray.get_runtime_context().gcs_address)
            sys.stdin.read()  # also returns if the driver is killed
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
