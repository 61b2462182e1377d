"""USRP, HackRF, RTL-SDR and every other radio that has a SoapySDR module."""

from sdrsearch_hardware.soapy.discovery import list_devices
from sdrsearch_hardware.soapy.radio import SoapyRadio, open_radio, open_usrp

__all__ = ["SoapyRadio", "list_devices", "open_radio", "open_usrp"]
