"""Talking to a model. These modules import Pydantic AI, so the first turn loads them."""

import pydantic_ai

# The banner also starts a check for updates, and the tenant contacts only the chosen model.
pydantic_ai.BANNER_ENABLED = False
