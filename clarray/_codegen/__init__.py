"""From a loop nest to OpenCL C. Nothing here touches a device."""
