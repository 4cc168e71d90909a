"""Run by an emitted project's `make weights`."""

from dse.backends.hls.winograd.data import WinogradDataWriter

WinogradDataWriter.main()
