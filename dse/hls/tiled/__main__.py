"""Run by an emitted project's `make weights`."""

from dse.hls.tiled.data import DataWriter

DataWriter.main()
