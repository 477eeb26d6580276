// Marks a select that only replaces a read that is out of range by a fill value. The check of a
// model's indices ignores a bad index whose result a select discards, but not if the select has
// this attribute.
#ifndef HILO_IR_RANGE_GUARD_H
#define HILO_IR_RANGE_GUARD_H

#define RANGE_GUARD "hilo.range_guard"

#endif
