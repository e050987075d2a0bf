package tensorflow

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// tf holds the functions of tensorflow/c/c_api.h and tensorflow/c/eager/c_api*.h.
var tf struct {
	version, newStatus, setStatus, getCode, message                       native.Function
	newTensor, allocateTensor, deleteTensor, maybeMove                    native.Function
	tensorType, numDims, dim, tensorData                                  native.Function
	newContextOptions, setContextConfig, deleteContextOptions, newContext native.Function
	newHandle, deleteHandle, handleData, handleLen, handleType            native.Function
	newOp, deleteOp, addInput, setBool, execute                           native.Function
	newSessionOptions, setSessionConfig, deleteSessionOptions             native.Function
	newGraph, deleteGraph, operationByName, operationOutputs              native.Function
	newBuffer, deleteBuffer                                               native.Function
	loadSession, runSession, closeSession, deleteSession                  native.Function
}

func bind(s *native.Symbols) (version string, err error) {
	s.Bind(&tf.version, "TF_Version")
	s.Bind(&tf.newStatus, "TF_NewStatus")
	s.Bind(&tf.setStatus, "TF_SetStatus")
	s.Bind(&tf.getCode, "TF_GetCode")
	s.Bind(&tf.message, "TF_Message")
	s.Bind(&tf.newTensor, "TF_NewTensor")
	s.Bind(&tf.allocateTensor, "TF_AllocateTensor")
	s.Bind(&tf.deleteTensor, "TF_DeleteTensor")
	s.Bind(&tf.maybeMove, "TF_TensorMaybeMove")
	s.Bind(&tf.tensorType, "TF_TensorType")
	s.Bind(&tf.numDims, "TF_NumDims")
	s.Bind(&tf.dim, "TF_Dim")
	s.Bind(&tf.tensorData, "TF_TensorData")
	s.Bind(&tf.newContextOptions, "TFE_NewContextOptions")
	s.Bind(&tf.setContextConfig, "TFE_ContextOptionsSetConfig")
	s.Bind(&tf.deleteContextOptions, "TFE_DeleteContextOptions")
	s.Bind(&tf.newContext, "TFE_NewContext")
	s.Bind(&tf.newHandle, "TFE_NewTensorHandle")
	s.Bind(&tf.deleteHandle, "TFE_DeleteTensorHandle")
	s.Bind(&tf.handleData, "TFE_TensorHandleDevicePointer")
	s.Bind(&tf.handleLen, "TFE_TensorHandleNumElements")
	s.Bind(&tf.handleType, "TFE_TensorHandleDataType")
	s.Bind(&tf.newOp, "TFE_NewOp")
	s.Bind(&tf.deleteOp, "TFE_DeleteOp")
	s.Bind(&tf.addInput, "TFE_OpAddInput")
	s.Bind(&tf.setBool, "TFE_OpSetAttrBool")
	s.Bind(&tf.execute, "TFE_Execute")
	s.Bind(&tf.newSessionOptions, "TF_NewSessionOptions")
	s.Bind(&tf.setSessionConfig, "TF_SetConfig")
	s.Bind(&tf.deleteSessionOptions, "TF_DeleteSessionOptions")
	s.Bind(&tf.newGraph, "TF_NewGraph")
	s.Bind(&tf.deleteGraph, "TF_DeleteGraph")
	s.Bind(&tf.operationByName, "TF_GraphOperationByName")
	s.Bind(&tf.operationOutputs, "TF_OperationNumOutputs")
	s.Bind(&tf.newBuffer, "TF_NewBuffer")
	s.Bind(&tf.deleteBuffer, "TF_DeleteBuffer")
	s.Bind(&tf.loadSession, "TF_LoadSessionFromSavedModel")
	s.Bind(&tf.runSession, "TF_SessionRun")
	s.Bind(&tf.closeSession, "TF_CloseSession")
	s.Bind(&tf.deleteSession, "TF_DeleteSession")
	if err := s.Err(); err != nil {
		return "", err
	}
	return native.GoString(tf.version.Call()), nil
}

// A status is a TF_Status, to which a call reports.
type status uintptr

// idleStatuses is no sync.Pool, which would drop them without freeing them.
var idleStatuses struct {
	sync.Mutex
	list []status
}

func takeStatus() (s status) {
	idleStatuses.Lock()
	defer idleStatuses.Unlock()
	last := len(idleStatuses.list) - 1
	if last < 0 {
		return status(tf.newStatus.Call())
	}
	s, idleStatuses.list = idleStatuses.list[last], idleStatuses.list[:last]
	return s
}

func (s status) giveBack() {
	idleStatuses.Lock()
	defer idleStatuses.Unlock()
	idleStatuses.list = append(idleStatuses.list, s)
}

// err returns the outcome of the last call, and clears it, since some calls report only failure.
func (s status) err() error {
	const ok, invalidArgument, resourceExhausted, outOfRange = 0, 3, 8, 11
	code := int32(tf.getCode.Call(uintptr(s)))
	if code == ok {
		return nil
	}
	text := native.GoString(tf.message.Call(uintptr(s)))
	tf.setStatus.Call(uintptr(s), ok, uintptr(unsafe.Pointer(native.CString(""))))
	switch code {
	case invalidArgument, outOfRange:
		return op.BlameInputs(fmt.Errorf("tensorflow: %s", text))
	case resourceExhausted:
		return fmt.Errorf("tensorflow: %w: %s", ebb.ErrOutOfMemory, text)
	}
	return fmt.Errorf("tensorflow: %s", text)
}
