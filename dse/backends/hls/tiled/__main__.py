"""Run by an emitted project's `make weights`."""

from dse.backends.hls.tiled.data import DataWriter

DataWriter.main()
