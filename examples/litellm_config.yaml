model_list:
  - model_name: demo
    litellm_params:
      model: openai/demo
      # A canned reply, so that no provider is called. Put your own model here.
      mock_response: "Hello from the model."

guardrails:
  - guardrail_name: profanity
    litellm_params:
      guardrail: litellm_guardrail.CalibratedGuardrail
      mode: [pre_call, post_call]
      default_on: true
      source: example-gateway
      fallback: 0.5
      # A streamed reply is checked once, whole. With false, it is sent as it comes all the same.
      hold_replies: true
