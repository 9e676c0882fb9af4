"""Questions that people ask of scores. Nothing here changes what is served."""
