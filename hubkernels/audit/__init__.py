"""Proves variants portable by reading them, never by running them."""

from hubkernels.audit.folder import check_folder
from hubkernels.audit.report import CheckReport, Finding, VariantReport

__all__ = ["CheckReport", "Finding", "VariantReport", "check_folder"]
