"""The `cnn` member: one pretrained backbone that many small heads share."""
