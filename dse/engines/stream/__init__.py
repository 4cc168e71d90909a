"""Line-buffer filters: a stage for each layer, all running at once and joined by FIFOs."""
