"""The default model. A training step is drawn in `batches`, computed in `model`, and scored in
`trainer`."""
