"""Trains MASP (Cheng et al., WWW 2023): a factor policy, and an allocation policy that tenants share."""

from plimsoll_training.quota.settings import Settings
from plimsoll_training.quota.stages import algorithm_for, rule_stage, train

__all__ = ["Settings", "algorithm_for", "rule_stage", "train"]
