"""Proves variants portable by reading them, never by running them."""

from hubkernels.audit.folder import check_folder
from hubkernels.audit.report import CheckReport, Finding, Fit, VariantReport
from hubkernels.audit.wheel import check_wheel

__all__ = ["CheckReport", "Finding", "Fit", "VariantReport", "check_folder", "check_wheel"]
