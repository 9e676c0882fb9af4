"""A guardrail for the LiteLLM proxy, with a calibrated threshold.

    pip install 'litellm[proxy]' alt-profanity-check
    litellm --config examples/litellm_config.yaml --host 127.0.0.1

Scores go out every second, and the proxy may stop without posting its last second's.
To use another detector, change `score` and `DETECTOR`.
"""

import asyncio
from importlib.metadata import version

from litellm.exceptions import GuardrailRaisedException
from litellm.integrations.custom_guardrail import CustomGuardrail
from profanity_check import predict_prob

from guardcal.client import Client

DETECTOR = f"alt-profanity-check@{version('alt-profanity-check')}"

client = Client()


def score(texts: list[str]) -> float:
    """One verdict per request, so one score per request: that of its riskiest message."""
    return predict_prob(texts).max()


class CalibratedGuardrail(CustomGuardrail):
    # Otherwise LiteLLM checks a streamed reply's text so far at every fifth chunk, and each of
    # those scores would be counted as a request.
    streaming_end_of_stream_only = True

    def __init__(
        self, *, source: str, fallback: float | None = None, hold_replies: bool = True, **options
    ) -> None:
        """Without `hold_replies`, a streamed reply reaches the user before it is checked."""
        super().__init__(**options)
        self.streaming_buffer_until_moderated = hold_replies
        # Prompts and replies are different traffic, so each has a threshold of its own.
        self._guards = {
            side: client.guard(f"{source}:{side}", detector=DETECTOR, fallback=fallback)
            for side in ("request", "response")
        }

    async def apply_guardrail(self, inputs, request_data, input_type, logging_obj=None):
        if texts := inputs.get("texts"):
            value = await asyncio.to_thread(score, texts)
            if self._guards[input_type].check(value, group=request_data.get("user")).flagged:
                raise GuardrailRaisedException(
                    self.guardrail_name, "The text was flagged.", blocked_content=True
                )
        return inputs
