"""Turn a framework's operators on tensors of any rank into layers on C x H x W maps.

The ONNX and TFLite importers call these operators in the order of their file. Reshapes, transposes
and slices only change how a tensor looks at its layer's output; they become a layer of their own
when the next operator needs the values in an order in which they do not lie.
"""
