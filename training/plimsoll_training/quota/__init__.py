"""Trains MASP (Cheng et al., WWW 2023): a factor policy, and an allocation policy that tenants share."""

from plimsoll_training.quota.settings import Settings
from plimsoll_training.quota.training import rule_stage, train

__all__ = ["Settings", "rule_stage", "train"]
