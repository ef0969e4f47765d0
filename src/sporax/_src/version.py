__version__ = "0.1.0"
MINDSPORE_VERSION = "2.10.0"  # the release that Sporax follows
