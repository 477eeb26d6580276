// The `reference` device: the evaluator, behind the device table.
#ifndef HILO_DEVICES_REFERENCE_REFERENCE_H
#define HILO_DEVICES_REFERENCE_REFERENCE_H

#include "runtime/device.h"

extern const device_driver kReferenceDriver;

#endif
