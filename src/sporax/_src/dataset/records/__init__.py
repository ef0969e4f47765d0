"""The MindRecord and TFRecord file formats."""
