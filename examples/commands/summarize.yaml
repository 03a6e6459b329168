description: Summarise the text in a few sentences.
args:
  sentences: {type: integer, default: 3, description: the most that it may have}
prompt: |
  Summarise the input in at most {sentences} plain sentences, in its own language.
  Keep names, numbers and dates exact.
timeout: 5m
