from nnunet_ssl.methods.paste import Paste

from .base import SSLTrainer


class nnUNetTrainerSSL(SSLTrainer):
    """The recommended trainer: one student learns from an averaged teacher on turned, jittered and pasted views."""

    method_class = Paste
