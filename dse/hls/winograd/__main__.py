"""Run by an emitted project's `make weights`."""

from dse.hls.winograd.data import WinogradDataWriter

WinogradDataWriter.main()
