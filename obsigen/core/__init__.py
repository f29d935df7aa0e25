"""The device core: no network and no printing."""
