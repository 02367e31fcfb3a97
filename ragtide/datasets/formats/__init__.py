"""The readers of file formats. Each adds itself to `FORMATS` under its suffixes."""
