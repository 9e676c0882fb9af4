"""From a choice to the record that guardrails fetch, and to the alerts that are open."""
